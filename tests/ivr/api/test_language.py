from tests.support.espeak import SPANISH, digit_takes, digits_in, needs_espeak
from tests.support.stores import DIGITS, wav


@needs_espeak
def test_uploads_name_the_language_of_their_digits(api):
    files = [("audio", ("take.wav", wav(take.recording))) for take in digit_takes()]
    form = {"consent": "form 7", "text": [take.text for take in digit_takes()], "language": "es"}
    assert api.post("/speakers/1/enrolment", files=files, data=form).status_code == 201

    def verify(language):
        files = {"audio": ("answer.wav", wav(digits_in(SPANISH, DIGITS)))}
        return api.post("/speakers/1/verify", files=files, data={"text": DIGITS, "language": language})

    assert verify("es").json()["decision"] == "accept"
    assert verify("de").json()["reason"] == "no_digits"
    assert verify("Spanish").status_code == 422
