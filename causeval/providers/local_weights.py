"""Get the embedded model's weights as a GGUF file: download once, convert once."""

import json
import logging
import mmap
import os
import struct
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import gguf
import huggingface_hub as hub
import numpy as np

from causeval.errors import UsageError
from causeval.files import digest, replacing

log = logging.getLogger("causeval")

# Checkpoint type -> llama.cpp's names for its architecture and its pre-tokenizer.
_SMOLLM = {"llama": ("LLAMA", "smollm"), "smollm3": ("SMOLLM3", "smaug-bpe")}
# Narrower models lose too much at 4 bits, and are fast enough at 8.
_FOUR_BIT_WIDTH = 2048
_ROWS_AT_ONCE = 64


def gguf_file(model: str, root: Path) -> Path:
    """`model` is a GGUF file, OWNER/REPO/FILE.gguf on the hub, or a SmolLM repository or folder."""
    on_disk = next((path for path in (root / model, Path(model)) if path.exists()), None)
    if on_disk and on_disk.is_file():
        return on_disk
    name = digest(str(on_disk.resolve()))[:16] if on_disk else model.replace("/", "--")
    converted = hub.cached_assets_path("causeval", "gguf", "v1") / f"{name}.gguf"
    if converted.is_file():
        return converted
    if not on_disk:
        log.info("Fetching %s from huggingface.co, unless it is cached", model)
    if not on_disk and model.endswith(".gguf"):
        *repository, file = model.split("/", 2)
        return _download(model, "/".join(repository), file) / file
    # The config comes first, so that an unsupported model costs no download.
    _read_config(model, on_disk or _download(model, model, "config.json"))
    folder = on_disk or _download(model, model, "*.json", "*.jinja", "*.safetensors")
    log.info("Converting %s for llama.cpp. This happens once.", model)
    with replacing(converted) as scratch:
        _convert(folder, _read_config(model, folder), scratch)
    return converted


def chat_template(path: Path) -> str:
    """The chat template in a GGUF file, found by a byte search because gguf's reader takes many seconds."""
    name = gguf.Keys.Tokenizer.CHAT_TEMPLATE.encode()
    key = struct.pack("<Q", len(name)) + name + struct.pack("<I", gguf.GGUFValueType.STRING)
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        if (found := data.find(key)) < 0:
            return ""
        data.seek(found + len(key))
        [length] = struct.unpack("<Q", data.read(8))
        return data.read(length).decode(errors="replace")


def _download(model: str, repository: str, *patterns: str) -> Path:
    hub.constants.HF_HUB_DISABLE_TELEMETRY = True
    try:
        return Path(hub.snapshot_download(repository, allow_patterns=list(patterns)))
    except Exception as error:  # the hub raises its HTTP library's errors as well as its own
        reason = str(error).strip().split("\n")[0]
        raise UsageError(f"{model} cannot be downloaded from huggingface.co: {reason}") from None


def _read_config(model: str, folder: Path) -> dict[str, Any]:
    path = folder / "config.json"
    config: dict[str, Any] = json.loads(path.read_bytes()) if path.is_file() else {}
    if "smollm" not in model.lower() or config.get("model_type") not in _SMOLLM:
        raise UsageError(f"{model}: only SmolLM2 and SmolLM3 are converted. Name a .gguf file for other models.")
    return config


def _convert(folder: Path, config: dict[str, Any], target: Path) -> None:
    architecture = gguf.MODEL_ARCH[_SMOLLM[config["model_type"]][0]]
    writer = gguf.GGUFWriter(target, gguf.MODEL_ARCH_NAMES[architecture])
    _describe(writer, config)
    _add_tokenizer(writer, folder, config)
    names = gguf.get_tensor_name_map(architecture, config["num_hidden_layers"])
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for shard in sorted(folder.glob("*.safetensors")):
            with gguf.utility.SafetensorsLocal(shard) as tensors:
                encoded = pool.map(partial(_encode, config), tensors, tensors.values())
                for name, (data, kind) in zip(tensors, encoded, strict=True):
                    writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _describe(writer: Any, config: dict[str, Any]) -> None:
    for add, key in (
        (writer.add_block_count, "num_hidden_layers"),
        (writer.add_context_length, "max_position_embeddings"),
        (writer.add_embedding_length, "hidden_size"),
        (writer.add_feed_forward_length, "intermediate_size"),
        (writer.add_head_count, "num_attention_heads"),
        (writer.add_head_count_kv, "num_key_value_heads"),
        (writer.add_layer_norm_rms_eps, "rms_norm_eps"),
        (writer.add_rope_freq_base, "rope_theta"),
    ):
        add(config[key])


def _add_tokenizer(writer: Any, folder: Path, config: dict[str, Any]) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    tokens = {index: (text, gguf.TokenType.NORMAL) for text, index in tokenizer["model"]["vocab"].items()}
    for token in tokenizer["added_tokens"]:
        tokens[token["id"]] = (token["content"], gguf.TokenType["CONTROL" if token["special"] else "USER_DEFINED"])
    table = [tokens.get(index, (f"<unused{index}>", gguf.TokenType.UNUSED)) for index in range(config["vocab_size"])]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(_SMOLLM[config["model_type"]][1])
    writer.add_token_list([text for text, _ in table])
    writer.add_token_types([kind for _, kind in table])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)


def _encode(config: dict[str, Any], name: str, tensor: Any) -> tuple[Any, Any]:
    kinds = gguf.GGMLQuantizationType
    rows = np.asarray(tensor.mmap_bytes()).reshape(*tensor.shape[:-1], -1)
    if rows.ndim == 1:
        return gguf.dequantize(rows, kinds[tensor.dtype]), kinds.F32
    if name.endswith(("q_proj.weight", "k_proj.weight")):
        # Checkpoints keep each head's rotary dimensions in two halves; llama.cpp wants them in pairs.
        half = config["hidden_size"] // config["num_attention_heads"] // 2
        rows = rows[np.arange(len(rows)).reshape(-1, 2, half).transpose(0, 2, 1).ravel()]
    kind = kinds.Q4_0 if config["hidden_size"] >= _FOUR_BIT_WIDTH and "embed" not in name else kinds.Q8_0
    # Small pieces stay in the CPU's cache.
    pieces = (rows[first : first + _ROWS_AT_ONCE] for first in range(0, len(rows), _ROWS_AT_ONCE))
    return np.concatenate([gguf.quantize(gguf.dequantize(piece, kinds[tensor.dtype]), kind) for piece in pieces]), kind
