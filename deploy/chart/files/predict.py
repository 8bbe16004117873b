"""What `helm test` runs: one prediction from the server at URL."""

import os
import re
import sys

from textcnn_service import Client

keys = re.findall(r"[^,\s][^,\n]*", os.environ.get("TEXTCNN_API_KEYS", ""))
with Client(sys.argv[1], api_key=keys[0] if keys else None) as client:
    print(*client.predict(["My card has not arrived yet"], top_k=1))
