import type { Language } from '../language/language';
import type { Languages } from '../language/languages';
import { builtIn } from '../language/regex';

/** Validators disagree about a format's rarer values, so it has two regular expressions that lie on either side. */
export interface Format {
  /** The values that are generated. It matches nothing that the format forbids. */
  readonly usual: string;
  /** It matches all that the format allows. What it does not match is sure to break the format. */
  readonly loose: string;
  readonly maxLength?: number;
}

const LEAP_YEAR = String.raw`\d\d(0[48]|[2468][048]|[13579][26])|(0[48]|[2468][048]|[13579][26])00`;
const MONTH_DAY = String.raw`(0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31`;
/** Python has no year 0. */
const YEAR = String.raw`([1-9]\d{3}|0[1-9]\d\d|00[1-9]\d|000[1-9])`;
const DATE = String.raw`(${YEAR}-(${MONTH_DAY})|(${LEAP_YEAR})-02-29)`;
const MINUTE = String.raw`([01]\d|2[0-3]):[0-5]\d`;
const TIME = String.raw`${MINUTE}:[0-5]\d(\.\d{1,9})?(Z|[+-]${MINUTE})`;
const CLOCK_DURATION = String.raw`T(\d+H(\d+M(\d+S)?)?|\d+M(\d+S)?|\d+S)`;
const DURATION = String.raw`P(\d+W|(\d+Y(\d+M(\d+D)?)?|\d+M(\d+D)?|\d+D)(${CLOCK_DURATION})?|${CLOCK_DURATION})`;

const HEX = '[0-9a-fA-F]';
const UUID = `${HEX}{8}(-${HEX}{4}){3}-${HEX}{12}`;
const OCTET = String.raw`(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)`;
const IPV4 = String.raw`${OCTET}(\.${OCTET}){3}`;
const GROUP = `${HEX}{1,4}`;
/** With `::`, at most seven groups are written. */
const SHORT_IPV6 = Array.from({ length: 8 }, (_, before) => {
  const after = before < 7 ? `(${GROUP}(:${GROUP}){0,${6 - before}})?` : '';
  return `${before === 0 ? ':' : `(${GROUP}:){${before}}`}:${after}`;
});
const IPV6 = [`${GROUP}(:${GROUP}){7}`, ...SHORT_IPV6].join('|');

const LABEL_END = '(-*[a-zA-Z0-9])*';
const LABEL = `[a-zA-Z0-9]${LABEL_END}`;
const SHORT_LABEL = '[a-zA-Z0-9]([a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?';
/** A browser reads a name whose last label begins with a digit as an address. */
const URI_HOST = String.raw`((${LABEL}\.)*[a-zA-Z]${LABEL_END}|${IPV4}|\[(${IPV6})\])`;
const PORT = String.raw`([1-9]\d{0,3}|[1-5]\d{4}|6[0-4]\d{3}|65[0-4]\d\d|655[0-2]\d|6553[0-5])`;
const ESCAPED = `%${HEX}{2}`;
const URI_CHAR = String.raw`([\w.~!$&'()*+,;=:@/?-]|${ESCAPED})`;
const SEGMENT_CHAR = String.raw`([\w.~!$&'()*+,;=@-]|${ESCAPED})`;
const PATH_AND_QUERY = `([/?]${URI_CHAR}*)?`;
const FRAGMENT = `(#${URI_CHAR}*)?`;
const WITH_HOST = `[a-z][a-z0-9+.-]*://${URI_HOST}(:${PORT})?${PATH_AND_QUERY}`;
const WITHOUT_HOST = `(file:///|mailto:|urn:|tel:|data:)([+a-zA-Z0-9])${URI_CHAR}*`;
const URI = `(${WITH_HOST}|${WITHOUT_HOST})${FRAGMENT}`;
const RELATIVE_URI = `(/|/?${SEGMENT_CHAR}+${PATH_AND_QUERY})?${FRAGMENT}`;
const BASE64 = '[a-zA-Z0-9+/]';

const uri: Format = { usual: URI, loose: '[a-zA-Z][a-zA-Z0-9+.-]*:[^]*' };
const uriReference: Format = { usual: `${URI}|${RELATIVE_URI}`, loose: '[^]*' };
const email: Format = { usual: String.raw`[\w+'-]+(\.[\w+'-]+)*@${LABEL}(\.${LABEL})+`, loose: '[^]*@[^]*' };
const hostname: Format = {
  usual: String.raw`${SHORT_LABEL}(\.${SHORT_LABEL})*`,
  loose: String.raw`[\w.\x80-\u{10ffff}-]+`,
  maxLength: 253,
};

/** The formats of strings that are enforced. Any other is an annotation. */
export const FORMATS = new Map<string, Format>(
  Object.entries({
    date: { usual: DATE, loose: String.raw`\d{4}-\d\d-\d\d` },
    time: { usual: TIME, loose: String.raw`\d\d:\d\d[^]*` },
    'date-time': { usual: `${DATE}T${TIME}`, loose: String.raw`\d{4}-\d\d-\d\d[^]+` },
    duration: { usual: DURATION, loose: '[+-]?[pP][^]+' },
    uuid: { usual: UUID, loose: `([^]*:)?${UUID}` },
    email,
    'idn-email': email,
    hostname,
    'idn-hostname': hostname,
    ipv4: { usual: IPV4, loose: String.raw`\d+(\.\d+){3}` },
    ipv6: { usual: IPV6, loose: '[^]*:[^]*:[^]*' },
    uri,
    iri: uri,
    'uri-reference': uriReference,
    'iri-reference': uriReference,
    'json-pointer': { usual: '(/([^/~]|~[01])*)*', loose: '(/[^]*)?' },
    byte: { usual: `(${BASE64}{4})*(${BASE64}{2}==|${BASE64}{3}=)?`, loose: '[^]*' },
  }),
);

export function usualValues(languages: Languages, { usual, maxLength = Infinity }: Format): Language {
  return languages.sized(builtIn(usual), 0, maxLength);
}

export function possibleValues({ loose }: Format): Language {
  return builtIn(loose);
}
