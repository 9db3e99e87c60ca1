"""Methods that hold all rows, and pass over them many times."""
