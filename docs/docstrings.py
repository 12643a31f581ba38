"""For the API reference: Griffe shows a section as code only if it is headed "Examples"."""

import griffe


class ExampleAsCode(griffe.Extension):
    def on_instance(self, *, obj, **_):
        if obj.docstring:
            obj.docstring.value = obj.docstring.value.replace("\nExample:\n", "\nExamples:\n")
