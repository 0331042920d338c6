"""What a tool can change, judged by the handles that it is lent. These are hints, and the gate decides without them."""

from lockgate.capabilities.specs import Need, ToolSpec


def changes_nothing(spec: ToolSpec) -> bool:
    """An MCP server's tool, SERVER__TOOL, acts without any handle, so it may do anything."""
    return "__" not in spec.name and not spec.irreversible and all(_only_reads(spec, need) for need in spec.needs)


def can_be_repeated(spec: ToolSpec) -> bool:
    """Twice comes to the same as once. A tool that is lent nothing may be one that starts another session."""
    return spec.name == "write_file" or (bool(spec.needs) and changes_nothing(spec))


def _only_reads(spec: ToolSpec, need: Need) -> bool:
    if need.kind == "service":
        gets = bool(need.allow) and all(one.startswith(("GET ", "HEAD ")) for one in need.allow)
        return gets or (spec.name, need.service) == ("web_search", "search")
    return need.access == "read" and need.kind not in ("writable_file", "recipients", "command")
