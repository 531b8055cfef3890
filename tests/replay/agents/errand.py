"""What the example agents share: a prompt that differs in each run, and a tool that must not run twice."""

import datetime
import os
import random
import sys
import time
import uuid

import pydantic

import spanbook

STREAM = "stream" in sys.argv
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}


class Forecast(pydantic.BaseModel):
    city: str
    degrees: int
    contact: str


def question():
    stamp = f"It is {datetime.datetime.now().isoformat()} ({time.time()}), ticket {uuid.uuid4()}."
    return f"{stamp} Mail the weather in Oslo and Lima to planted.person@example.org."


@spanbook.tool(side_effect="write")
def weather(city: str) -> Forecast:
    """Tell the weather in a city."""
    time.sleep(random.uniform(0, 0.05))
    with open(os.environ["TOOL_LOG"], "a") as log:
        log.write(f"{city}\n")
    return Forecast(city=city, degrees=random.randrange(40), contact=f"planted.{city.lower()}@example.org")
