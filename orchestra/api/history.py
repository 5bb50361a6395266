"""An instance's history for an auditor: whether it verifies, and its download."""

from typing import Any

from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from orchestra.api.base import Route
from orchestra.models import Instance
from orchestra.reading.narration import audit, proof


class ProofOut(serializers.Serializer):
    status = serializers.ChoiceField(proof.STATUSES)
    problems = serializers.ListField(child=serializers.CharField())
    sealed = serializers.IntegerField()
    unsealed = serializers.IntegerField()

    class Meta:
        ref_name = "OrchestraProof"


class Proof(Route):
    """Say whether an instance's history matches its seals."""

    model = Instance
    needs = {"GET": "view_instance"}
    serializer_class = ProofOut

    def get(self, request: Request, id: Any) -> Response:
        return self.answer(proof.of(self.get_object()))


class History(Route):
    """Download an instance's history as CSV."""

    model = Instance
    needs = {"GET": "view_instance"}
    gives_a_file = True

    def get(self, request: Request, id: Any) -> Any:
        self.query_arguments()  # It refuses any filter.
        return audit.download(self.get_object())
