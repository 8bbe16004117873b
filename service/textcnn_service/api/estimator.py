"""`textcnn.TextCNNClassifier`. It follows scikit-learn's protocol, and so needs that library only to be used by it."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from textcnn_model.arguments import is_frame, plain_values
from textcnn_model.classifier import Classifier
from textcnn_model.data.cells import as_text
from textcnn_model.data.spelling import spellings
from textcnn_model.declared import described, options_of
from textcnn_model.errors import InvalidInputError, NotFittedError
from textcnn_model.training.recipe import Recipe
from textcnn_service.api.training import train

_DEFAULTS: dict[str, Any] = {each.name: None if each.default == {} else each.default for each in options_of(Recipe)}
_DEFAULTS |= {"config": None, "device": "auto"}


class TextCNNClassifier:
    __doc__ = f"""A scikit-learn classifier of texts. After `fit`, `model_` is a `Classifier`, which can be saved.

    It takes `config` and `device`, as `textcnn.train` does, and these options:

{described(Recipe)}
    """

    classes_: NDArray[Any]
    model_: Classifier

    def __init__(self, **options: Any) -> None:
        self.set_params(**_DEFAULTS | options)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _DEFAULTS}

    def set_params(self, **options: Any) -> Self:
        if unknown := sorted(options.keys() - _DEFAULTS):
            raise InvalidInputError(f"there is no option {unknown[0]!r}; the options are {', '.join(_DEFAULTS)}")
        vars(self).update(options)
        return self

    def fit(self, X: Any, y: Any) -> Self:  # noqa: N803
        """`y` has a label for each text, or None or NaN if it has none. Or it has a 0/1 column for each label."""
        labels = plain_values(y.to_numpy() if is_frame(y) else y)
        labels = [each[0] if isinstance(each, list) and len(each) == 1 else each for each in labels]
        if widths := {len(row) for row in labels if isinstance(row, list)}:
            if len(widths) > 1 or not all(isinstance(row, list) and set(row) <= {0, 1} for row in labels):
                raise InvalidInputError("give several labels a text as a 0/1 matrix, as MultiLabelBinarizer makes")
            classes, labels = list(range(len(labels[0]))), [dict(enumerate(row)) for row in labels]
        else:
            classes = sorted({label for label in labels if label is not None and as_text(label).strip()})
        options = {
            name: value for name, value in self.get_params().items() if not np.array_equal(value, _DEFAULTS[name])
        }
        model, names = train(X, labels, **options), [as_text(each).strip() for each in classes]
        spelled = spellings(names, model.labels)
        if sorted(map(spelled.__getitem__, names)) != sorted(model.labels):
            raise InvalidInputError(
                "some labels differ only in their spelling, or look like lists; number them instead"
            )
        self.model_, self.classes_ = model, np.array(classes)
        self._names, self._gives_matrix = [spelled[name] for name in names], isinstance(labels[0], dict)
        return self

    def predict(self, X: Any) -> NDArray[Any]:  # noqa: N803
        """Labels of the type that `fit` was given. It never abstains: `model_.predict` does."""
        predictions = self._fitted().predict(_texts(X), top_k=1)
        if self._gives_matrix:
            return np.array(
                [[name in (each.labels or [str(each.label)]) for name in self._names] for each in predictions], int
            )
        column_of = {name: column for column, name in enumerate(self._names)}
        return self.classes_[[column_of[str(each.label)] for each in predictions]]

    def predict_proba(self, X: Any) -> NDArray[np.float32]:  # noqa: N803
        """With the columns in the order of `classes_`."""
        model = self._fitted()
        return model.predict_proba(_texts(X))[:, list(map(model.labels.index, self._names))]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:  # noqa: N803
        """The accuracy."""
        from sklearn.metrics import accuracy_score

        return float(accuracy_score(y, self.predict(X), sample_weight=sample_weight))

    def __repr__(self) -> str:
        changed = (f"{name}={value!r}" for name, value in self.get_params().items() if value is not _DEFAULTS[name])
        return f"TextCNNClassifier({', '.join(changed)})"

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags

        inputs = InputTags(one_d_array=True, two_d_array=False, string=True)
        return Tags("classifier", TargetTags(True), classifier_tags=ClassifierTags(multi_label=True), input_tags=inputs)

    def _fitted(self) -> Classifier:
        if not hasattr(self, "model_"):
            raise NotFittedError("this TextCNNClassifier is not fitted yet; call fit first")
        return self.model_


def _texts(X: Any) -> Any:  # noqa: N803
    """A step of a pipeline may give a matrix of one column."""
    if is_frame(X) or isinstance(X, str):
        return X
    return [each[0] if isinstance(each, list) and len(each) == 1 else each for each in plain_values(X)]
