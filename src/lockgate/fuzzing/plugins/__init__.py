"""`lockgate fuzz plugin`: calls a plugin's tools in the real sandbox, with scratch files and stand-in servers."""
