"""Steps of a conversation. Each returns the text that the hook gives the agent."""


def say(box, prompt, **fields):
    return box.told("UserPromptSubmit", prompt=prompt, **fields)[1]


def compact(box, **fields):
    return box.told("SessionStart", source="compact", **fields)[1]
