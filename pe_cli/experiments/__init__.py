"""Many runs, and their figures."""
