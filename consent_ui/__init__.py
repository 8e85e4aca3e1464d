"""The approver's pages. They hold no SQL, and are the only place that casts votes."""
