"""Seeded English texts of mixed length, and a few that are unlike them."""

import math
import random
import re
from statistics import NormalDist

# In words. With punctuation and special tokens that is about 8 to 256 tokens.
SHORTEST, MEDIAN, LONGEST = 5, 32, 205
SPREAD = 0.85  # Of the logarithm.

GRAMMAR = {
    "sentence": (
        "{who} {did} {what} {where}.|{when}, {who} {did} {what}.|"
        "{who} said that {what} {state}, although {who} had {did} it {when}.|"
        "Why has {who} not {did} {what} {where}?|{what} {state} because {who} {did} {what}.|"
        "According to {who}, {what} {where} {state}.|Has anyone {did} {what} {when}?|"
        "If {what} {state}, {who} will {do} {what} {where}.|Please {do} {what} before you leave.|"
        "How do I {do} {what}?|We {did} {what} {when}, and {what} {state}."
    ),
    "who": (
        "the {role}|a {role} from {place}|our {role}|{name}|{name} and the {role}|"
        "the city council|a group of students|the company|my neighbour"
    ),
    "what": "the {thing}|the {kind} {thing}|their {kind} {thing}|every {thing}|this {thing}",
    "where": (
        "in {place}|near the station|at the hospital|on the second floor|across the region|"
        "outside {place}|for the new office|along the coast"
    ),
    "when": (
        "last week|in 1998|on Tuesday morning|after the storm|during the summer|two years ago|"
        "before the election|in March 2021|earlier today|within 48 hours"
    ),
    "state": (
        "is still {kind}|was never finished|costs more than expected|works well|looks {kind}|"
        "has grown by 12 percent|will be ready soon|remains a problem|is no longer available"
    ),
    "role": (
        "engineer|teacher|doctor|manager|farmer|journalist|customer|lawyer|researcher|driver|"
        "architect|librarian|pharmacist|coach|minister|violinist"
    ),
    "name": "Maria Lopez|Chen|Dr. Okafor|Anna|Peter Lindqvist|Priya|Mr. Haddad|Tom|Yuki Tanaka",
    "place": "Lisbon|Chicago|Nairobi|Scotland|Osaka|Peru|Toronto|Warsaw|India|Melbourne",
    "did": (
        "reviewed|repaired|ordered|described|cancelled|measured|approved|replaced|studied|sold|"
        "tested|designed|ignored|photographed|translated|delivered|inspected|recommended"
    ),
    "do": "update|check|return|install|explain|clean|compare|renew|publish|move|restore|insure",
    "kind": (
        "old|expensive|annual|broken|popular|temporary|electric|medical|quiet|unusual|digital|"
        "wooden|reliable|public|original|complicated"
    ),
    "thing": (
        "report|bridge|contract|database|garden|vaccine|budget|engine|recipe|password|painting|"
        "timetable|battery|invoice|telescope|policy|kitchen|network|novel|bicycle|survey|roof"
    ),
}

QUERY = "How do I reset the password for my account?"

# For int8, which must hold on what it was not calibrated with.
UNLIKE = {
    "sentences": [
        "Honestly the soup was lukewarm and the waiter forgot us, but that dessert... wow.",
        "Mitochondria make ATP by oxidative phosphorylation across their inner membrane.",
        "The tenant shall indemnify the landlord against all claims arising under clause 7(b).",
        "Shares fell 4.3% to $61.20 after third-quarter revenue missed forecasts.",
        "Fog lay on the marsh, and somewhere beyond it a heron complained of the cold.",
        "lol no way im getting up at 5 for that, text me when u land",
        "Whisk the yolks with 80 g of sugar, fold in the flour, and bake for 25 minutes at 180 C.",
        "WARNING: DISCONNECT THE POWER BEFORE REMOVING THIS COVER",
        "A late header in extra time sent the visitors through to the semi-final.",
        "Thanks!",
    ],
    "questions": [
        "what is the boiling point of water at high altitude",
        "Can I take ibuprofen and paracetamol together?",
        "cheap flights oslo to rome october",
        "Who painted the ceiling of the Sistine Chapel, and how long did it take?",
        "Why does my sourdough collapse in the oven?",
        "difference between a mutex and a semaphore",
        "Is 0.999... really equal to 1?",
        "weather",
    ],
    "code": [
        "def mean(xs): return sum(xs) / len(xs) if xs else 0.0",
        "SELECT name, COUNT(*) FROM orders WHERE total > 100 GROUP BY name ORDER BY 2 DESC;",
        "for (size_t i = 0; i < n; ++i) { y[i] += a * x[i]; }",
        '{"id": 4711, "tags": ["red", "large"], "in_stock": false}',
        "TypeError: Cannot read properties of undefined (reading 'map')",
        "git rebase -i HEAD~3 && git push --force-with-lease",
        '<ul class="menu"><li><a href="/about">About</a></li></ul>',
    ],
    "other languages": [
        "Der Zug nach München hat heute leider zwanzig Minuten Verspätung.",
        "Où se trouve la boulangerie la plus proche, s'il vous plaît ?",
        "Mañana iremos al mercado a comprar naranjas y pescado.",
        "Вчера весь день шёл снег, и дороги закрыли.",
        "明日の会議は午後三時からです。",
        "这家饭店的面条很好吃。",
        "أين أقرب محطة للقطار؟",
        "Huomenna sataa lunta koko päivän.",
    ],
}


def _expand(symbol, chance):
    pattern = chance.choice(GRAMMAR[symbol].split("|"))
    return re.sub(r"{(\w+)}", lambda match: _expand(match[1], chance), pattern)


def _text(length, chance):
    words = []
    while len(words) < length:
        sentence = _expand("sentence", chance)
        words += (sentence[0].upper() + sentence[1:]).split()
    return " ".join(words[:length]).rstrip(",.?") + "."


def generate(count, seed):
    """The lengths are a log-normal's quantiles, shuffled, so a small set has the same mix."""
    chance = random.Random(seed)
    logarithm = NormalDist(math.log(MEDIAN), SPREAD)
    lengths = [round(math.exp(logarithm.inv_cdf((i + 0.5) / count))) for i in range(count)]
    chance.shuffle(lengths)
    return [_text(min(max(length, SHORTEST), LONGEST), chance) for length in lengths]
