"""Made-up identifiers of every kind."""

import base64
import random
import string
from itertools import islice
from typing import Any

import phonenumbers
from stdnum import iban, luhn
from stdnum.br import cnpj, cpf
from stdnum.jp import in_ as my_number
from stdnum.kr import rrn


class Identifiers:
    """Generates valid identifiers. Each method returns a label (empty if none is needed) and a value."""

    def __init__(self, rng: random.Random) -> None:
        self.rng = rng

    def pick(self, *choices: Any) -> Any:
        return self.rng.choice(choices)

    def text(self, alphabet: str, length: int) -> str:
        return "".join(self.rng.choices(alphabet, k=length))

    def digits(self, length: int) -> str:
        return self.text(string.digits, length)

    def spelt(self, formatted: str, *labels: str) -> tuple[str, str]:
        bare = "".join(filter(str.isdigit, formatted))
        return self.pick(("", formatted), ("", formatted), (self.pick(*labels), bare))

    def email(self) -> tuple[str, str]:
        name = self.pick("ana", "j.smith", "o'neil", "joão.silva", "min_jun", "Taro-Y", "dev+ci")
        host = self.pick("gmail.com", "163.com", "uol.com.br", "mail.corp.co.jp", "a-b.dev", "Lab.studio")
        return "", f"{name}{self.digits(self.pick(0, 2, 4))}@{host}"

    def phone(self) -> tuple[str, str]:
        home = self.pick("US", "BR", "KR", "JP", None)
        region = home or self.pick("GB", "DE", "FR", "IN", "CN", "AU", "MX", "NG", "ES", "SG")
        line = self.pick(phonenumbers.PhoneNumberType.MOBILE, phonenumbers.PhoneNumberType.FIXED_LINE)
        example = phonenumbers.example_number_for_type(region, line)
        assert example
        stem = f"+{example.country_code}{str(example.national_number)[:-6]}"
        while not phonenumbers.is_valid_number(number := phonenumbers.parse(stem + self.digits(6))):
            pass
        formats = phonenumbers.PhoneNumberFormat
        if home and self.pick(True, True, False):
            national = phonenumbers.format_number(number, formats.NATIONAL)
            return self.spelt(national, "Phone: ", "전화번호 ", "電話番号：", "celular ")
        return "", phonenumbers.format_number(number, self.pick(formats.E164, formats.INTERNATIONAL))

    def card(self) -> tuple[str, str]:
        prefix = self.pick("4", "51", "55", "2221", "34", "37", "6011", "3528", "62")
        sizes = (4, 6, 5) if prefix in ("34", "37") else (4, 4, 4, 4)
        number = prefix + self.digits(sum(sizes) - len(prefix) - 1)
        figures = iter(number + luhn.calc_check_digit(number))
        return "", self.pick("", " ", "-").join("".join(islice(figures, size)) for size in sizes)

    def iban(self) -> tuple[str, str]:
        country, bank, length = self.pick(
            ("DE", "", 18), ("GB", "NWBK", 14), ("FR", "", 23), ("NL", "ABNA", 10), ("NO", "", 11)
        )
        account = bank + self.digits(length)
        number = country + iban.calc_check_digits(f"{country}00{account}") + account
        return "", self.pick(number, iban.format(number))

    def cpf(self) -> tuple[str, str]:
        stem = self.digits(9)
        number = next(filter(cpf.is_valid, (f"{stem}{check:02}" for check in range(100))))
        return self.spelt(cpf.format(number), "CPF ", "cpf=")

    def cnpj(self) -> tuple[str, str]:
        stem = self.digits(8) + "0001"
        return self.spelt(cnpj.format(stem + cnpj.calc_check_digits(stem)), "CNPJ: ")

    def kr_rrn(self) -> tuple[str, str]:
        born = f"{self.digits(2)}{self.rng.randint(1, 12):02}{self.rng.randint(1, 28):02}"
        stem = born + self.pick(*"1234") + self.digits(5)
        return self.spelt(rrn.format(stem + rrn.calc_check_digit(stem)), "주민등록번호: ")

    def jp_my_number(self) -> tuple[str, str]:
        stem = self.digits(11)
        return self.spelt(my_number.format(stem + my_number.calc_check_digit(stem)), "マイナンバーは")

    def us_ssn(self) -> tuple[str, str]:
        number = f"{self.rng.randint(1, 665):03}-{self.rng.randint(1, 99):02}-{self.rng.randint(1, 9999):04}"
        return self.spelt(number, "SSN ", "social security number is ")

    def api_key(self) -> tuple[str, str]:
        plain = string.ascii_letters + string.digits
        prefix, alphabet, length = self.pick(
            ("sk-ant-api03-", plain + "-_", 95),
            ("sk-proj-", plain + "-_", 120),
            ("ghp_", plain, 36),
            ("AKIA", string.ascii_uppercase + "234567", 16),
            ("AIza", plain + "-_", 35),
            ("sk_live_", plain, 24),
            ("hf_", plain, 34),
        )
        return "", prefix + self.text(alphabet, length)

    def private_key(self) -> tuple[str, str]:
        title = self.pick("", "RSA ", "EC ", "OPENSSH ") + "PRIVATE KEY-----"
        body = base64.b64encode(self.rng.randbytes(self.rng.randint(48, 1200))).decode()
        width = self.pick(64, 70)
        lines = [f"-----BEGIN {title}", *(body[at : at + width] for at in range(0, len(body), width))]
        lines += self.pick([f"-----END {title}"], [f"-----END {title}"], [""])
        margin = self.pick("", "{:6}\t", "{:6}→", "    ")
        shown = (margin.format(number) + line for number, line in enumerate(lines, 1))
        return "", self.pick("\n", "\r\n", "\\n").join(shown)

    def secret(self) -> tuple[str, str]:
        label = self.pick("DB_PASSWORD=", "client_secret: ", "Authorization: Bearer ", "--token=")
        return label, self.text(string.ascii_letters + string.digits, self.pick(14, 22, 38)) + "7q"


def secret_parts(kind: str, value: str) -> list[str]:
    """The pieces of a value of which none may be left in masked text."""
    if kind != "private_key":
        return [value[:6], value[-6:]]
    lines = value.replace("\\n", "\n").replace("→", " ").splitlines()
    ends = [line.split()[-1] for line in lines if "-----" not in line and line.strip()]
    return [end for end in ends if len(end) > 3]
