"""A reply whose fields are there only when they apply."""

from pydantic import BaseModel, SerializerFunctionWrapHandler, model_serializer


class Sparse(BaseModel):
    # With a return type, pydantic would document that type in place of the model's fields.
    @model_serializer(mode="wrap")
    def _only_what_was_set(self, serialize: SerializerFunctionWrapHandler):  # type: ignore[no-untyped-def]
        return {key: each for key, each in serialize(self).items() if key in self.model_fields_set}
