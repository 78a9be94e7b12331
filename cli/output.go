package cli

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/urfave/cli/v2"

	"github.com/agentrun/agentrun/internal/printable"
)

func formatFlag() cli.Flag {
	return &cli.StringFlag{Name: "format", Aliases: []string{"f"}, Value: "table", Usage: "print a table or json"}
}

// wantsJSON reads the flag that formatFlag makes.
func wantsJSON(c *cli.Context) (bool, error) {
	switch format := c.String("format"); format {
	case "table", "json":
		return format == "json", nil
	default:
		return false, fmt.Errorf("invalid format option %q: use table or json", format)
	}
}

// printJSON prints a value on one line, or over several if indent isn't empty.
func printJSON(value any, indent string) error {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, err := os.Stdout.WriteString(printable.JSON(text.String()))
	return err
}

// printTable prints rows in columns, with their text made safe for a terminal.
func printTable(rows [][]string) error {
	table := tabwriter.NewWriter(os.Stdout, 12, 1, 3, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = printable.Line(cell)
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	return table.Flush()
}
