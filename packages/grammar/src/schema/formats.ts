const LEAP_YEAR = String.raw`\d\d(0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00`;
const MONTH_DAY = String.raw`(0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31`;
const DATE = String.raw`(\d{4}-(${MONTH_DAY})|(${LEAP_YEAR})-02-29)`;
const MINUTE = String.raw`([01]\d|2[0-3]):[0-5]\d`;
const TIME = String.raw`${MINUTE}:[0-5]\d(\.\d{1,9})?(Z|[+-]${MINUTE})`;
const CLOCK_DURATION = String.raw`T(\d+H(\d+M(\d+S)?)?|\d+M(\d+S)?|\d+S)`;
const HEX = '[0-9a-fA-F]';
const GROUP = `${HEX}{1,4}`;
const OCTET = String.raw`(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)`;
const LABEL = '[a-zA-Z0-9]+(-+[a-zA-Z0-9]+)*';
const HOST = String.raw`${LABEL}(\.${LABEL})*`;
const URI_CHAR = String.raw`([\w.~!$&'()*+,;=:@/?-]|%${HEX}{2})`;

/** With `::`, at most seven groups are written. */
const SHORT_IPV6 = Array.from({ length: 8 }, (_, before) => {
  const after = before < 7 ? `(${GROUP}(:${GROUP}){0,${6 - before}})?` : '';
  return `${`${GROUP}:`.repeat(before) || ':'}:${after}`;
});

/** For each format, a regular expression for its usual values. It matches nothing that the format forbids. */
export const FORMATS = new Map(
  Object.entries({
    date: DATE,
    time: TIME,
    'date-time': `${DATE}T${TIME}`,
    duration: String.raw`P(\d+W|(\d+Y(\d+M(\d+D)?)?|\d+M(\d+D)?|\d+D)(${CLOCK_DURATION})?|${CLOCK_DURATION})`,
    uuid: `${HEX}{8}(-${HEX}{4}){3}-${HEX}{12}`,
    email: String.raw`[\w+'-]+(\.[\w+'-]+)*@${LABEL}\.${HOST}`,
    hostname: `(?=.{1,63}$)${HOST}`,
    ipv4: String.raw`${OCTET}(\.${OCTET}){3}`,
    ipv6: [`${GROUP}(:${GROUP}){7}`, ...SHORT_IPV6].join('|'),
    uri: String.raw`[a-z][a-z0-9]*://(${LABEL}\.)*(?=[a-zA-Z])${LABEL}(:[1-9]\d{0,3})?([/?]${URI_CHAR}*)?(#${URI_CHAR}*)?`,
  }),
);
