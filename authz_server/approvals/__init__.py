"""The approval state machine and the policy. Plain functions of a transaction, with no HTTP."""
