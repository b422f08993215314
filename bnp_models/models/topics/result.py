"""The result of a topic model. Its rows are words."""

from bnp_models.results.kinds import PartitionResult


class TopicsResult(PartitionResult):
    """``draws.py`` reads its counts."""

    factories = "hdp_topics"

    @property
    def shape(self) -> list[int]:
        """The numbers of documents and of terms."""
        return list(self.description.details["shape"])

    @property
    def first_number(self) -> int | None:
        """The number of the first term, if the vocabulary numbered them."""
        return self.description.details.get("first")
