"""handwire's wire protocol, and a subscriber."""

from handwire_client.protocol import Message, decode_mask, default_endpoint
from handwire_client.subscriber import Subscriber

__all__ = ["Message", "Subscriber", "decode_mask", "default_endpoint"]
