"""The searches for the likeliest table: a dynamic programme on trees, and linear and integer programs."""
