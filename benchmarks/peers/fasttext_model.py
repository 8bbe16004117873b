"""fastText, with the replies of the other peers. As a script it scores a CSV file: MODEL FILE OUT."""

import sys
from pathlib import Path
from typing import Any

import fasttext

_PREFIX = "__label__"


class FastText:
    def __init__(self, file: Path) -> None:
        self._model = fasttext.load_model(str(file))
        self._names = {label: label.removeprefix(_PREFIX) for label in self._model.labels}

    def predict_proba(self, texts: list[str]) -> Any:
        return self._model.predict(texts, k=-1)

    def predict(self, texts: list[str]) -> list[dict[str, Any]]:
        replies = []
        for labels, values in zip(*self.predict_proba(texts), strict=True):
            names, scores = [self._names[label] for label in labels], values.tolist()
            probabilities = dict(zip(names, scores, strict=True))
            replies.append({"label": names[0], "score": scores[0], "probabilities": probabilities})
        return replies

    def score(self, file: str, out: str) -> None:
        import pandas

        frame = pandas.read_csv(file, keep_default_na=False)
        labels, scores = self._model.predict(frame["text"].tolist())
        frame["predicted_label"] = [self._names[label] for [label] in labels]
        frame["predicted_score"] = [each[0] for each in scores]
        frame.to_csv(out, index=False)


if __name__ == "__main__":
    FastText(Path(sys.argv[1])).score(*sys.argv[2:])
