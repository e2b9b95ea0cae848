name: causeval
description: Show in a pull request which rules of a system prompt no eval protects.
branding:
  icon: check-square
  color: green

inputs:
  mode:
    description: scan, verify or diff.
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
    description: The ref that diff compares with. By default, what the pull request or the push started from.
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

outputs:
  exit-code:
    description: causeval's exit code.
    value: ${{ steps.run.outputs.exit-code }}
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
  report:
    description: The path of report.json, or of diff.json.
    value: ${{ steps.run.outputs.report }}
  sarif:
    description: The path of the SARIF file. Empty after diff.
    value: ${{ steps.run.outputs.sarif }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v5
      with:
        python-version: "3.12"
        # A --runner must still find the job's own Python.
        update-environment: false

    - id: install
      name: Install causeval
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        INPUT_EXTRAS: ${{ inputs.extras }}
      run: |
        venv=$(mktemp -d "$RUNNER_TEMP/causeval-venv.XXXXXX")
        "$PYTHON" -I -m venv "$venv"
        python="$venv/bin/python"
        if [ ! -e "$python" ]; then python="$venv/Scripts/python.exe"; fi
        cd "$GITHUB_ACTION_PATH/.."
        "$python" -I -m pip install --quiet --disable-pip-version-check ".${INPUT_EXTRAS:+[$INPUT_EXTRAS]}"
        echo "python=$python" >> "$GITHUB_OUTPUT"

    - id: run
      name: Run causeval
      shell: bash
      env:
        CAUSEVAL_PYTHON: ${{ steps.install.outputs.python }}
        INPUT_MODE: ${{ inputs.mode }}
        INPUT_CONFIG: ${{ inputs.config }}
        INPUT_FAIL_ON: ${{ inputs.fail-on }}
        INPUT_COMMENT: ${{ inputs.comment }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_BASE: ${{ inputs.base }}
      run: '"$CAUSEVAL_PYTHON" -X utf8 "$GITHUB_ACTION_PATH/run.py"'

    - name: Upload the report
      if: always() && steps.run.outputs.folder != ''
      uses: actions/upload-artifact@v4
      with:
        name: ${{ inputs.name }}
        path: ${{ steps.run.outputs.folder }}
        overwrite: true

    - name: Comment on the pull request
      if: always() && inputs.comment == 'true' && steps.run.outputs.summary != ''
      shell: bash
      env:
        CAUSEVAL_PYTHON: ${{ steps.install.outputs.python }}
        SUMMARY_FILE: ${{ steps.run.outputs.summary }}
        INPUT_NAME: ${{ inputs.name }}
        # Only this step has the token. The one above may run code from the pull request.
        INPUT_GITHUB_TOKEN: ${{ inputs.github-token }}
      run: '"$CAUSEVAL_PYTHON" -X utf8 "$GITHUB_ACTION_PATH/comment.py"'
