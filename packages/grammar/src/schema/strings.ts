import { LAST_CHAR, type CharSet } from '../language/char-set';
import { oneOfTexts } from '../language/dictionary';
import { deferred } from '../language/edges';
import type { Edge, Language } from '../language/language';
import type { Languages } from '../language/languages';
import { isLive, liveEdgesOf } from '../language/liveness';
import { builtIn } from '../language/regex';

const [QUOTE, SLASH, BACKSLASH] = [0x22, 0x2f, 0x5c];

/** The characters that stand for themselves in a JSON string. */
const UNESCAPED: CharSet = [
  [0x20, QUOTE - 1],
  [QUOTE + 1, BACKSLASH - 1],
  [BACKSLASH + 1, LAST_CHAR],
];

/** What follows the backslash, for the characters that need one and for the slash. */
const ESCAPES = [...Array(0x20).keys(), QUOTE, SLASH, BACKSLASH].map((char) => ({
  char,
  text: char === SLASH ? '/' : JSON.stringify(String.fromCharCode(char)).slice(2, -1),
}));

const HEX = '[0-9a-fA-F]';

/** `\u` escapes beyond ASCII. They are allowed where all of a range is, and surrogates come only in pairs. */
const WIDE_ESCAPES = [
  { low: 0x80, high: 0xd7ff, pattern: `u(00[89a-fA-F]${HEX}|(0[1-9a-fA-F]|[1-9a-cA-C]${HEX}|[dD][0-7])${HEX}{2})` },
  {
    low: 0xe000,
    high: LAST_CHAR,
    pattern: String.raw`u([efEF]${HEX}{3}|[dD][89abAB]${HEX}{2}\\u[dD][c-fC-F]${HEX}{2})`,
  },
];

/** The JSON strings, with their quotes and escapes, whose contents are in a regular language. */
export function stringLanguage(languages: Languages, contents: Language): Language {
  if (!isLive(languages, contents)) return languages.none;
  return languages.then(languages.chars([[QUOTE, QUOTE]]), restOfString(languages, contents));
}

function restOfString(languages: Languages, contents: Language): Language {
  return languages.cached(`"${contents.id}`, () => languages.quoted(() => stringEdges(languages, contents)));
}

function stringEdges(languages: Languages, contents: Language): Edge[] {
  const edges: Edge[] = [];
  const escaped: Edge[] = [];
  for (const { low, high, next } of liveEdgesOf(languages, contents)) {
    const rest = restOfString(languages, next);
    for (const range of UNESCAPED) {
      if (low <= range[1] && range[0] <= high)
        edges.push({ low: Math.max(low, range[0]), high: Math.min(high, range[1]), next: rest });
    }
    if (escapesOf(languages, low, high) !== languages.none) escaped.push({ low, high, next: rest });
  }
  if (escaped.length > 0) {
    const next = deferred(languages, false, () =>
      languages.or(escaped.map((edge) => languages.then(escapesOf(languages, edge.low, edge.high), edge.next))),
    );
    edges.push({ low: BACKSLASH, high: BACKSLASH, next });
  }
  if (contents.hasEmpty) edges.push({ low: QUOTE, high: QUOTE, next: languages.empty });
  return edges.sort((a, b) => a.low - b.low);
}

/** What may follow a backslash, for the characters of a range. */
function escapesOf(languages: Languages, low: number, high: number): Language {
  const isWithin = (char: number): boolean => low <= char && char <= high;
  const hasNarrow = low < 0x20 || isWithin(QUOTE) || isWithin(SLASH) || isWithin(BACKSLASH);
  const wide = WIDE_ESCAPES.filter((each) => isWithin(each.low) && isWithin(each.high));
  if (!hasNarrow && wide.length === 0) return languages.none;
  return languages.cached(`\\${low}-${high}`, () =>
    deferred(languages, false, () => {
      const narrow = ESCAPES.filter(({ char }) => isWithin(char)).map(({ text }) => text);
      return languages.or([oneOfTexts(languages, narrow), ...wide.map(({ pattern }) => builtIn(pattern))]);
    }),
  );
}
