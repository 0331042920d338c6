"""Says in plain words why a policy is not valid, as `WHERE: WHAT`. It adds no value, since one may be a secret."""

import re
import tomllib

from pydantic import ValidationError

_NAME = "may have only letters, digits, - and _, and no spaces"
_PATTERNS = {
    r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$": f"{_NAME}; it starts with a letter or digit, and is at most 64 long",
    r"^[A-Za-z0-9](_?[A-Za-z0-9-]){0,23}$": f"{_NAME}; it is at most 24 long, with no _ twice or at an end",
    r"^[A-Za-z_][A-Za-z0-9_]{0,63}$": "should be a parameter's name, of letters, digits and _",
    r"^[A-Za-z_][A-Za-z0-9_]{0,127}$": "should be a variable's name, of letters, digits and _",
    r"^[A-Za-z0-9-]+$": "should be a header's name, of letters, digits and -",
    r"^\w+(\.\w+)*$": "should be a name that Python imports, such as my_tools or my_tools.mail",
    r"^(GET|HEAD|POST|PUT|PATCH|DELETE) /[^\s*?]*\*?$": "should be a method in capitals and a path, such as GET /v1/*",
    r"^[ -~]*$": "may have only printable ASCII characters",
    r"^[!-~]{1,512}$": "may have only printable ASCII characters, and no spaces",
    r"^[!#-\[\]-~]+$": "should be one scope, with no spaces or quotes",
    r"^[^\x00]*$": "may not hold a NUL character",
    r"^[^:\x00-\x1f]+$": "may not be empty, or hold a colon or a control character",
}
_KINDS = {
    "missing": "is required",
    "string_type": "should be text, in quotes",
    "int_type": "should be a whole number",
    "float_type": "should be a number",
    "bool_type": "should be true or false, with no quotes",
    "list_type": "should be a list, in square brackets",
    "dict_type": "should be a table",
    "literal_error": "should be {expected}",
    "string_too_short": "may not be empty",
    "string_too_long": "may have at most {max_length} characters",
    "too_short": "should list at least {min_length}",
    "too_long": "may list at most {max_length}",
    "greater_than_equal": "should be at least {ge:,}",
    "less_than_equal": "should be at most {le:,}",
}
_SYNTAX = {
    "Invalid value": "this is not a value; text goes in quotes, and true and false are in lower case",
    "Invalid statement": "this is not a key with a value, a [table] or a # comment",
    "Expected '=' after a key": "a key is followed by = and its value; one with spaces or @ goes in quotes",
    "Expected ']": "a table's name ends with ]; a part with spaces, @ or * goes in quotes",
    "Expected newline": "something follows the value; text goes in quotes, and several values in [square brackets]",
    "Cannot overwrite": "this key is given twice",
    "Cannot declare": "this table is given twice",
    "Cannot mutate": "this adds to a list or table that was given whole further up",
    "Illegal character '\\n'": "a quotation mark is not closed",
    "Unclosed array": "a list needs a comma between its values, and ] at its end",
    "Unescaped '\\'": "a backslash between double quotes is written twice",
}


def invalid_key(error: ValidationError) -> str:
    fault = error.errors(include_input=False, include_url=False)[0]
    details, words = fault.get("ctx", {}), re.sub(r"^(Value error, |Input )", "", fault["msg"])
    if fault["type"] == "string_pattern_mismatch":
        words = _PATTERNS.get(details["pattern"], "has a character that it may not have")
    elif fault["type"] in _KINDS:
        words = _KINDS[fault["type"]].format(**details)
    key = ".".join(str(part) for part in fault["loc"] if part != "[key]")
    if "[key]" in fault["loc"]:
        words = f"the name cannot be used: {words}" if fault["type"] == "value_error" else f"the name {words}"
    return (f"{key}: {words}" if key else words)[:300]


def invalid_toml(error: tomllib.TOMLDecodeError) -> str:
    said, _, where = str(error).removesuffix(")").rpartition(" (at ")
    words = next((words for start, words in _SYNTAX.items() if said.startswith(start)), f"this is not TOML: {said}")
    return f"{where.replace('end of document', 'the end of the file')}: {words}"
