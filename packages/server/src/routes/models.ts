import { unescape } from 'node:querystring';
import { systemFingerprint, type Service } from '../generation/job';
import type { Roster } from '../roster';

export function listModels({ roster }: Service): Response {
  return Response.json({ object: 'list', data: roster.names.map((name) => describe(roster, name)) });
}

export function showModel({ roster }: Service, encodedName: string): Response {
  // Unlike decodeURIComponent, this lets a stray % stand.
  return Response.json(describe(roster, unescape(encodedName)));
}

function describe(roster: Roster, id: string): object {
  const { model, created } = roster.find(id);
  return {
    id,
    object: 'model',
    created,
    owned_by: 'tokenstep',
    // Infinity, of a model without attention, is written as null.
    context_length: model.info.contextLength,
    system_fingerprint: systemFingerprint(model),
  };
}
