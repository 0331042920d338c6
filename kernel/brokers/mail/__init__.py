"""The kernel's part in mail: logging in, the SMTP envelope, and sending nothing twice. Workers do the rest."""
