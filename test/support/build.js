// Tests import src/, but the CLI and the module host run from dist/. This keeps dist/ current, also in watch mode.
import { spawnSync } from "node:child_process";

export default function setup(project) {
  // A type error is printed and does not stop the tests: tsc still writes its output.
  const build = () => void spawnSync("npx tsc", { cwd: project.config.root, shell: true, stdio: "inherit" });
  build();
  project.onTestsRerun(build);
}
