"""A session's gate. `decide` and `apply` are the policy, as two pure functions; the rest puts calls to them."""
