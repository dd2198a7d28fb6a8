"""Encoder, actor and critic, in torch."""
