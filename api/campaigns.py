"""Routes under `/v1/campaigns`."""

from fastapi import APIRouter

router = APIRouter()
