"""The reader: answers questions about the history. It holds no key, opens no file and changes nothing."""
