"""The tools that share a standing answer, because each can do what the others do."""

FILE_TOOLS = ("write_file", "edit_file")
MAIL_TOOLS = ("send_mail", "reply_mail", "forward_mail")


def same_effect(tool: str) -> tuple[str, ...]:
    return next((tools for tools in (FILE_TOOLS, MAIL_TOOLS) if tool in tools), (tool,))
