"""The guard's part of the adopter's database, and the transactions that it runs there."""
