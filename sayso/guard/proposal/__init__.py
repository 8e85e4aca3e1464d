"""Before an approval: proposals, their revisions and their limits."""
