"""Words that mark an instruction in Chinese, where verbs cannot be found by splitting at spaces.

These words stay out of `cues`, because `cues` also decides what is a lead-in, and lead-ins go into the rules' stable
keys.
"""

import re

_HAN = re.compile(r"[\u4e00-\u9fff]")
_KANA = re.compile(r"[\u3040-\u30ff]")
_BINDS = re.compile(
    "[须須勿]|不[可应應准许許允用使做写寫超少低]|[绝絕决]不|避免|[确確]保|始[终終]|一律|[优優]先|只[能用读写做在有保输]|[仅僅]"
    "|最多|至少|以[内內]|[应應](?![用答])|不要|[务務]必"
)
_VERBS = """
    使用 采用 调用 运行 执行 读取 阅读 查看 检查 确认 验证 核对 判断 分析 识别 提取 收集 搜索 查询 获取 询问 追问
    告知 告诉 提醒 提示 输出 生成 产出 创建 新建 写入 编写 撰写 填写 保存 记录 更新 修改 删除 替换 添加 补充 合并
    拆分 转换 翻译 整理 总结 汇总 列出 给出 提供 返回 回复 回答 展示 标注 标明 注明 引用 保持 保留 遵循 遵守 选择
    等待 停止 跳过 拒绝 忽略 安装 打开 发送 提交 汇报 报告 評估 评估 確認 檢查 執行 讀取 輸出
""".split()
# A verb opens the clause, perhaps after an adverb. In a prompt, a clause that opens with 把, 将 or 按 is a command.
_COMMANDS = re.compile(
    rf"(?:^|[，：；]|——)\s*(?:[先再则則就都也]|然后|最后|首先|直接|立即|自动|主动)*(?:(?:{'|'.join(_VERBS)})(?![：的]|$)|[把将將按用](?!户|戶|途|法|于|例|钮))"
)
_POINTS_ONWARD = re.compile("如下|以下|下面|下列|包括|包含|示例|例如")
_MOST_CHARACTERS_OF_A_NAME = 8


def is_chinese(text: str) -> bool:
    return bool(_HAN.search(text)) and not _KANA.search(text)


def instructs(text: str) -> bool:
    """Whether Chinese text gives an instruction. A short label before a colon can look like a verb, and is skipped."""
    label, colon, rest = text.partition("：")
    is_name = colon and len(label) <= _MOST_CHARACTERS_OF_A_NAME // 2
    return is_chinese(text) and bool(_BINDS.search(text) or _COMMANDS.search(rest if is_name else text))


def says_more_than_it_introduces(lead_in: str) -> bool:
    substance = _HAN.findall(_POINTS_ONWARD.sub("", lead_in))
    return instructs(lead_in) and len(substance) >= _MOST_CHARACTERS_OF_A_NAME
