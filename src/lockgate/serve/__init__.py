"""`lockgate serve`: one process that stays up, with one kernel, the dashboard and a list of services."""
