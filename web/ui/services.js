// The list of services that `pprofd serve` writes.

import { startThemeButton } from "./theme.js";

startThemeButton();
