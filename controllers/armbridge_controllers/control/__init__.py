"""Control laws, and the values that pass in and out of them."""
