name: causeval
description: Show in a pull request which rules of a system prompt no eval protects.
branding:
  icon: check-square
  color: green

inputs:
  mode:
    description: scan, verify, diff, compare, scenarios or merge.
    default: diff
  config:
    description: The config file. By default, causeval.yaml at the top of the checkout.
    default: ""
  fail-on:
    description: threshold fails the job when a gate fails. never reports only.
    default: threshold
  comment:
    description: true keeps one comment on the pull request up to date. Needs pull-requests write permission.
    default: "false"
  args:
    description: More arguments for the command, quoted as in a shell. Nothing in them is expanded.
    default: ""
  base:
    description: The ref that diff and compare start from. By default, what the pull request or the push started from.
    default: ""
  name:
    description: Names the artifact and the comment. Give each use of the action in a workflow its own.
    default: causeval
  extras:
    description: The extras of causeval to install, separated by commas.
    default: anthropic
  github-token:
    description: The token that writes the comment.
    default: ${{ github.token }}
  token:
    description: Another name for github-token.
    default: ""
  upload-artifacts:
    description: true uploads the report, and any ledger, even when the run fails.
    default: "true"
  artifact-name:
    description: The artifact's name. By default, the input name; or val-evidence, in the scenarios mode.
    default: ""
  version:
    description: Where to install causeval from, as a git URL or a folder. By default, the action's own checkout.
    default: ""
  node-version:
    description: A Node.js to set up first, for programs that need it.
    default: ""
  shard:
    description: K/N, to verify the Kth of N shares of the rules. A later job joins them in the merge mode.
    default: ""
  reports:
    description: For merge, the shards' reports, one path or glob a line. By default, their artifacts are downloaded.
    default: ""
  scenarios:
    description: A scenario file or folder. The scenarios mode runs it; scan, verify and diff use it as the evals.
    default: ""
  judge:
    description: In the scenarios mode, who grades rubrics. remote, typesafe, mock or none.
    default: none
  report-dir:
    description: In the scenarios mode, the folder for report.json and report.md.
    default: val-report
  ledger:
    description: In the scenarios mode, the ledger to add to. Empty for none.
    default: val-ledger.jsonl
  target-ref:
    description: In the scenarios mode, a branch, tag or commit to check out as the target.
    default: ""
  threshold:
    description: In the scenarios mode, the least score that passes.
    default: ""
  parallel:
    description: In the scenarios mode, how many run at a time.
    default: ""
  bail:
    description: In the scenarios mode, true starts no more after one fails.
    default: "false"

outputs:
  exit-code:
    description: causeval's exit code.
    value: ${{ steps.run.outputs.exit-code }}
  passed:
    description: true if the exit code is 0. In the scenarios mode, that means that every scenario passed.
    value: ${{ steps.run.outputs.passed }}
  mode:
    description: The mode that ran. It is diff after a fallback.
    value: ${{ steps.run.outputs.mode }}
  trace-coverage:
    description: From 0 to 1.
    value: ${{ steps.run.outputs.trace-coverage }}
  causal-coverage:
    description: From 0 to 1. Empty unless verify ran.
    value: ${{ steps.run.outputs.causal-coverage }}
  high-risk-unprotected:
    description: The number of unprotected high-risk rules. Empty after diff.
    value: ${{ steps.run.outputs.high-risk-unprotected }}
  new-uncovered:
    description: After diff, the number of new rules that no eval protects.
    value: ${{ steps.run.outputs.new-uncovered }}
  newly-unprotected:
    description: After diff, the number of rules that lost protection.
    value: ${{ steps.run.outputs.newly-unprotected }}
  regressions:
    description: After compare, the number of confirmed regressions.
    value: ${{ steps.run.outputs.regressions }}
  report:
    description: The path of report.json, diff.json or compare.json.
    value: ${{ steps.run.outputs.report }}
  report-path:
    description: Another name for report.
    value: ${{ steps.run.outputs.report }}
  gate-failed:
    description: true if a gate failed, which is exit code 1.
    value: ${{ steps.run.outputs.gate-failed }}
  uncovered-count:
    description: The number of rules with no test linked. After diff, of the new rules alone.
    value: ${{ steps.run.outputs.uncovered-count }}
  sarif:
    description: The path of the SARIF file. Empty after diff.
    value: ${{ steps.run.outputs.sarif }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
      # It has no build for many containers and self-hosted systems. Their own Python then stands in.
      continue-on-error: true
      with:
        python-version: "3.12"
        # A --runner must still find the job's own Python.
        update-environment: false

    - if: inputs.node-version != ''
      uses: actions/setup-node@820762786026740c76f36085b0efc47a31fe5020 # v7.0.0
      with:
        node-version: ${{ inputs.node-version }}
        package-manager-cache: false

    - id: install
      name: Install causeval
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        INPUT_EXTRAS: ${{ inputs.extras }}
        INPUT_JUDGE: ${{ inputs.judge }}
        INPUT_VERSION: ${{ inputs.version }}
      run: |
        fits() { "$1" -I -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; }
        # Off GitHub's own machines, setup-python's build cannot find its library unless it is told where.
        if [ -n "$PYTHON" ] && ! fits "$PYTHON"; then
          export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}${PYTHON%/*/*}/lib"
          echo "libraries=$LD_LIBRARY_PATH" >> "$GITHUB_OUTPUT"
        fi
        for PYTHON in "$PYTHON" python3 python3.13 python3.12 python3.11 python ""; do fits "$PYTHON" && break; done
        if [ -z "$PYTHON" ]; then
          echo "::error::causeval needs Python 3.11 or later, and none runs here. Install one in an earlier step."
          exit 3
        fi
        venv=$(mktemp -d "$RUNNER_TEMP/causeval-venv.XXXXXX")
        "$PYTHON" -I -m venv "$venv"
        python="$venv/bin/python"
        if [ ! -e "$python" ]; then python="$venv/Scripts/python.exe"; fi
        extras=$INPUT_EXTRAS
        if [ "$INPUT_JUDGE" = typesafe ]; then extras="${extras:+$extras,}typesafe"; fi
        extras=${extras:+[$extras]}
        case $INPUT_VERSION in
          "") cd "$GITHUB_ACTION_PATH/.."; wanted=".$extras" ;;
          *://*) wanted="causeval$extras @ $INPUT_VERSION" ;;
          *) cd -- "$INPUT_VERSION"; wanted=".$extras" ;;
        esac
        "$python" -I -m pip install --quiet --disable-pip-version-check "$wanted"
        echo "python=$python" >> "$GITHUB_OUTPUT"
        echo "downloads=$venv-downloads" >> "$GITHUB_OUTPUT"

    - name: Download the shards' reports
      if: inputs.mode == 'merge' && inputs.reports == ''
      uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
      with:
        pattern: ${{ inputs.name }}-shard-*
        path: ${{ steps.install.outputs.downloads }}

    - id: run
      name: Run causeval
      shell: bash
      env:
        CAUSEVAL_PYTHON: ${{ steps.install.outputs.python }}
        CAUSEVAL_LIBRARIES: ${{ steps.install.outputs.libraries }}
        INPUT_MODE: ${{ inputs.mode }}
        INPUT_CONFIG: ${{ inputs.config }}
        INPUT_FAIL_ON: ${{ inputs.fail-on }}
        INPUT_COMMENT: ${{ inputs.comment }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_BASE: ${{ inputs.base }}
        CAUSEVAL_DOWNLOADS: ${{ steps.install.outputs.downloads }}
        INPUT_NAME: ${{ inputs.name }}
        INPUT_UPLOAD_ARTIFACTS: ${{ inputs.upload-artifacts }}
        INPUT_ARTIFACT_NAME: ${{ inputs.artifact-name }}
        INPUT_SHARD: ${{ inputs.shard }}
        INPUT_REPORTS: ${{ inputs.reports }}
        INPUT_SCENARIOS: ${{ inputs.scenarios }}
        INPUT_JUDGE: ${{ inputs.judge }}
        INPUT_REPORT_DIR: ${{ inputs.report-dir }}
        INPUT_LEDGER: ${{ inputs.ledger }}
        INPUT_TARGET_REF: ${{ inputs.target-ref }}
        INPUT_THRESHOLD: ${{ inputs.threshold }}
        INPUT_PARALLEL: ${{ inputs.parallel }}
        INPUT_BAIL: ${{ inputs.bail }}
      run: |
        [ -z "$CAUSEVAL_LIBRARIES" ] || export LD_LIBRARY_PATH=$CAUSEVAL_LIBRARIES
        "$CAUSEVAL_PYTHON" -X utf8 "$GITHUB_ACTION_PATH/run.py"

    - name: Upload the report
      if: always() && steps.run.outputs.artifact != ''
      uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      with:
        name: ${{ steps.run.outputs.artifact }}
        path: ${{ steps.run.outputs.folder }}
        overwrite: true

    - name: Comment on the pull request
      if: always() && inputs.comment == 'true' && inputs.shard == '' && steps.run.outputs.summary != ''
      shell: bash
      env:
        CAUSEVAL_PYTHON: ${{ steps.install.outputs.python }}
        CAUSEVAL_LIBRARIES: ${{ steps.install.outputs.libraries }}
        SUMMARY_FILE: ${{ steps.run.outputs.summary }}
        INPUT_NAME: ${{ inputs.name }}
        # Only this step has the token. The one above may run code from the pull request.
        INPUT_GITHUB_TOKEN: ${{ inputs.github-token }}
        INPUT_TOKEN: ${{ inputs.token }}
      run: |
        [ -z "$CAUSEVAL_LIBRARIES" ] || export LD_LIBRARY_PATH=$CAUSEVAL_LIBRARIES
        "$CAUSEVAL_PYTHON" -X utf8 "$GITHUB_ACTION_PATH/comment.py"
