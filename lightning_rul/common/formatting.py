"""Numbers as people read them."""


def format_number(value: float) -> str:
    """`value` to about four figures, without an exponent."""
    size = abs(value)
    if size >= 1000:
        decimals = 0
    elif size >= 100:
        decimals = 1
    elif 0 < size < 1:
        decimals = 4
    else:
        decimals = 2
    return f"{value:,.{decimals}f}"
