"""handwire's wire protocol and its clients. `docs/client.md` describes them."""

from handwire_client.client import Client
from handwire_client.control import Control
from handwire_client.endpoints import default_endpoint
from handwire_client.events import Event
from handwire_client.hand import ANGLE_NAMES, Hand, Palm
from handwire_client.keys import Keys
from handwire_client.protocol import Message, ServiceError, decode_mask
from handwire_client.pusher import Pusher
from handwire_client.results import Result
from handwire_client.subscriber import Subscriber

__all__ = [
    "ANGLE_NAMES",
    "Client",
    "Control",
    "Event",
    "Hand",
    "Keys",
    "Message",
    "Palm",
    "Pusher",
    "Result",
    "ServiceError",
    "Subscriber",
    "decode_mask",
    "default_endpoint",
]
