"""How a price is written, in decisions and on the terminal alike."""


def hourly(price: float, estimated: bool = False) -> str:
    return f"{'-' if price < 0 else ''}${abs(price):,.3f}/h{' (estimated)' if estimated else ''}"
