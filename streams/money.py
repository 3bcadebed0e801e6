"""How a price is written, in decisions and on the terminal alike."""

HOURS_A_MONTH = 730
SIGNS = {"USD": "$", "EUR": "€", "GBP": "£", "INR": "₹"}


def money(amount: float, currency: str = "USD", decimals: int = 3) -> str:
    sign = SIGNS.get(currency, f"{currency} ")
    return f"{'-' if amount < 0 else ''}{sign}{abs(amount):,.{decimals}f}"


def hourly(price: float, estimated: bool = False, currency: str = "USD") -> str:
    return f"{money(price, currency)}/h{' (estimated)' if estimated else ''}"
