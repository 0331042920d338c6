"""The policy compiler, and the checked policy that the gate and the reader rebuild from what it returns."""
