import { describe, expect, test } from "vitest";
import { shareSetup } from "../../support/setup.js";
import { fixture, gateway, workspace } from "../../support/world.js";

describe("a problem's fix", () => {
  shareSetup(async () => {
    const here = workspace({ untrusted: fixture() });
    const bay = await gateway({ unset: fixture({}, { env: { A: "${NOT_SET}" } }) });
    await bay.post("mount", { sessionId: "me", workspace: here });
    const content = JSON.stringify({ broken: fixture({ quirk: "crash-at-start" }) });
    const listing = (await bay.post("add", { sessionId: "me", name: "upload.json", content })).body;
    const { problems } = (await bay.api("get", "/api/diagnosis?sessionId=me")).body;
    return { here, listing, problems };
  });

  test("is in the listing for a skipped entry", ({ here, listing }) => {
    expect(listing.workspace.skipped).toMatchObject([{ code: "untrusted", fix: `patchbay trust ${here}` }]);
  });

  test("is in the listing for a failed server, with its session", ({ listing }) => {
    expect(listing.manual.servers).toMatchObject([{ status: "failed", fix: "patchbay restart broken --session me" }]);
  });

  test("is data in the diagnosis", ({ here, problems }) => {
    expect(problems).toMatchObject([
      { server: "unset", code: "missing_variable", variable: "NOT_SET" },
      { server: "untrusted", fix: { args: ["trust", here] } },
      { server: "broken", fix: { args: ["restart", "broken"], session: "me" } },
    ]);
  });
});
