import { withTimeout } from "../../util/async.js";
import { Fault, messageOf } from "../../util/fault.js";
import { showAmount } from "../../util/units.js";
import type { Entry, EntrySecrets, RemoteLaunch } from "../entry.js";
import { type Secret, SecretFault } from "../secrets/secrets.js";
import { checkedHeaders, checkedUrl } from "./remote.js";

/** Puts the values of `used` in the place of their placeholders, when an entry's server starts. */
export function entrySecrets(used: Secret[], isGateway: (url: URL) => boolean): EntrySecrets {
  const placeholders = new RegExp(used.map(({ placeholder }) => placeholder).join("|"), "g");

  function checked(launch: RemoteLaunch): RemoteLaunch {
    try {
      return {
        ...launch,
        url: checkedUrl(launch.url, launch.network, isGateway),
        headers: checkedHeaders(launch.headers),
      };
    } catch (error) {
      const names = used.map(({ name }) => name).join(", ");
      throw new Fault("upstream_failed", `with the value of the secret ${names}: ${messageOf(error)}`);
    }
  }

  return {
    used,
    async fill(entry, limit = Infinity) {
      const values = new Map<string, string>();
      // One at a time, so that a locked vault prompts once.
      for (const secret of used) {
        const value = await withTimeout(secret.value(), limit);
        if (value === undefined)
          throw new SecretFault(secret.name, `it did not come within the start's ${showAmount(limit, "duration")}`);
        values.set(secret.placeholder, value);
      }
      const launch: Entry["launch"] = JSON.parse(JSON.stringify(entry.launch), (_, member: unknown) =>
        typeof member === "string" ? member.replace(placeholders, (found) => values.get(found)!) : member,
      );
      return { ...entry, launch: "url" in launch ? checked(launch) : launch };
    },
  };
}
