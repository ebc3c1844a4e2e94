"""A site's own recordings of the built-in prompts, which lie in a folder under the prompts' names."""

from pathlib import Path

from ivr.dialplan.built_in import texts_in
from ivr.dialplan.plan import Heading, ValidationIssue
from ivr.dialplan.speech import Part, Speech
from ivr.dialplan.templates import Template

MAX_FOLDER_CHARS = 200


def file_for(prompt: str) -> str:
    return f"{prompt}.wav"


def with_recordings(heading: Heading, folder: Path, mistakes: list[ValidationIssue]) -> tuple[Heading, list[Path]]:
    """The heading with each recording among its `prompts`, and the files that would be used if they were there."""
    prompts, awaited = dict(heading.prompts), []
    for language, kept_in in heading.recordings.items():
        if len(kept_in) > MAX_FOLDER_CHARS or not (folder / kept_in).is_dir():
            message = f"there is no folder {kept_in[:80]!r}; paths start at the plan's folder"
            mistakes.append(ValidationIssue(("recordings", language), message))
            continue
        own: dict[str, Speech] = dict(prompts.get(language, {}))
        for name in texts_in("en"):
            audio = str(Path(kept_in, file_for(name)))
            shipped = texts_in(language).get(name)
            text = Template.parse(shipped) if shipped else None
            if name in own:
                if len(own[name]) != 1 or own[name][0].audio or not own[name][0].text:
                    continue
                text = own[name][0].text
            if (folder / audio).exists():
                own[name] = (Part.model_construct(audio=audio, text=text),)
            else:
                awaited.append(folder / audio)
        prompts[language] = own
    return heading.model_copy(update={"prompts": prompts}), awaited
