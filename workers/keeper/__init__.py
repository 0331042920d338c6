"""The keeper: a confined worker that searches, copies and puts back the files in a session's folders."""
