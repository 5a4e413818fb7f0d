import { toggleCommand } from "../daemon/toggle.js";

export default toggleCommand("enable");
