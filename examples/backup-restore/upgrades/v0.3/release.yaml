# v0.1 kept no data, so it may come straight here.
from: ">=v0.1"
