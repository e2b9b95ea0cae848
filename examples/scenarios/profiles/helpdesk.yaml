product: helpdesk
env:
  HELPDESK_PROMPT: ${promptPath}
  PATH: ${workdir}/bin:${PATH}
files:
  bin/helpdesk: |
    #!/bin/sh
    exec python3 "${cwd}/helpdesk.py" "$@"
