"""The tables and the page of the EMOTE study."""
