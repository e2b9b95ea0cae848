"""Recognise a provider's error that has become plain text, in a test's message or in place of a reply.

Only forms that programs write count, since a model's answer may hold "500" or "timed out" too.
"""

import re

_STATUS = r"(?:408|429|50[0234]|52[0-49])"
_TROUBLE = r"""(?: too\ many\ requests | internal\ server\ error | service\ (?:temporarily\ )?unavailable | bad\ gateway
    | gateway\ time-?out | rate[ _-]?limit | overloaded | timed\ out | timeout | connection\ (?:error|refused|reset)
    | the\ server\ had | status\ code | you\ exceeded | server\ error )"""
_ERROR = re.compile(
    rf"""(?i: \b(?:http(?:/[\d.]+)? | status(?:[ _]?code)? | error(?:[ _]code)? | response) \W{{1,4}} {_STATUS}\b
        | \b{_STATUS} \W{{1,4}} {_TROUBLE} | ["']code["']:\ ?{_STATUS}\b
        | \berror \W{{1,4}} [\w ]{{0,30}}? {_TROUBLE}
        | rate\ limit\ reached\ for | exceeded\ your\ current\ quota | the\ server\ had\ an\ error\ while
        | content\ management\ policy )
    # A status that was compared with 200.
    | \b{_STATUS} \ (?:[!=]==?|to\ (?:be|equal))\ 200\b | \b200\ [!=]==?\ {_STATUS}\b
    | (?i: \b(?:expected|want) \W{{1,4}} 200 \W+ (?:received|actual|got|but\ (?:was|got)) \W+ {_STATUS}\b
        | \bgot \W{{1,3}} {_STATUS} \W+ want \W{{1,3}} 200\b )
    | \b(?: rate_limit_(?:exceeded|error) | insufficient_quota | (?:overloaded|server|api|authentication)_error
        | invalid_(?:api_key|request_error) | content_(?:filter|policy_violation) | ResponsibleAIPolicyViolation
        | RESOURCE_EXHAUSTED | DEADLINE_EXCEEDED | ThrottlingException | Error\ code:\ [45]\d\d
        | (?:RateLimit|API(?:Connection|Timeout|Status)|InternalServer|ServiceUnavailable|Overloaded)Error
        | E(?:CONN(?:REFUSED|RESET|ABORTED)|NOTFOUND|TIMEDOUT|AI_AGAIN|HOSTUNREACH|NETUNREACH)
        | fetch\ failed | socket\ hang\ up | context\ deadline\ exceeded )\b
    | \[Errno\ -?\d+\]\ Connection | \b(?:POST|Post)\ "https?://[^"\s]+":\ [45]\d\d\b
    | (?:^|["']|:\ ) (?:Request\ timed\ out|Connection\ error)\.(?:$|["'])""",
    re.VERBOSE | re.MULTILINE,
)
_OPENS_AS_AN_ERROR = re.compile(rf"\W*(?:(?:\w+ )?[\w.]*(?:error|exception)(?: code)?[\"']?:|HTTP\b|{_STATUS}\b)", re.I)
_LONGEST_ERROR = 600


def mentions_provider_error(text: str) -> bool:
    return bool(_ERROR.search(text))


def is_provider_error(reply: str) -> bool:
    """Whether the whole reply is an error that a gateway or a wrapper passed on as the answer."""
    return len(reply) <= _LONGEST_ERROR and bool(_OPENS_AS_AN_ERROR.match(reply)) and mentions_provider_error(reply)
